"""A command's module docstring is its `--help`, and its section of the manual's reference."""

import argparse


def documented_parser(name: str, docstring: str | None) -> argparse.ArgumentParser:
    """The first two paragraphs, a summary and examples, come before the flags."""
    paragraphs = (docstring or "").strip().split("\n\n")
    return argparse.ArgumentParser(
        f"keras-attr {name}".strip(),
        description="\n\n".join(paragraphs[:2]),
        epilog="\n\n".join(paragraphs[2:]),
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
