"""Write examples/shop, examples/packet and the packet's JSON Schema again, from a real run."""

import json
import shutil
import sys
import tempfile
from pathlib import Path

from suffice.workflows.demo import tour_repository
from suffice.workflows.dossier import packet_schema

HERE = Path(__file__).parent

with tempfile.TemporaryDirectory() as folder:
    shop = Path(folder, "shop")
    if not tour_repository(shop, sys.stdout):
        sys.exit("the tour went wrong")
    state = shutil.ignore_patterns(".git", ".suffice", ".pytest_cache", "__pycache__")
    for source, name in ((shop, "shop"), (shop / ".suffice" / "evidence", "packet")):
        shutil.rmtree(HERE / name, ignore_errors=True)
        shutil.copytree(source, HERE / name, ignore=state)

schema = json.dumps(packet_schema(), indent=1) + "\n"
(HERE.parent / "docs" / "packet.schema.json").write_text(schema, encoding="utf-8", newline="\n")
