"""Viper source as a user's file."""

import tempfile
import textwrap
from pathlib import Path


def viper(source):
    """`source` with each top-level function decorated."""
    return ("\n" + textwrap.dedent(source)).replace("\ndef ", "\n@micropython.viper\ndef ").lstrip("\n")


def upload(target, source, **options):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "mine.py")
        path.write_text(textwrap.dedent(source), encoding="utf-8")
        return target.upload(path, **options)
