"""Importing this module starts the probe."""

import os

from suffice_probe import garbage
from suffice_probe.outside import Observer
from suffice_probe.places import FOLDER
from suffice_probe.probe import Probe

garbage.pause()
try:
    probe = Probe(os.environ[FOLDER])
    observer, failure = Observer(probe), ""
except Exception as error:  # an unrecorded process is noticed by the one that started it
    failure = repr(error)
