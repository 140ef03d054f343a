"""Folders of evidence: hashes, publication and signing."""
