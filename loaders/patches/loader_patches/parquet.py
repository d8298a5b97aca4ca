"""Automattic/target-parquet, which needs only the check of its extractor."""

from target_parquet.target import TargetParquet

from loader_patches.extractor import refuse_activation


def main() -> None:
    """Run the loader."""
    refuse_activation("parquet")
    TargetParquet.cli()
