from manyclass._cli import summaries
from manyclass._cli.flags.common import AsJson, ModelPath


def command(model: ModelPath, as_json: AsJson = False) -> None:
    """Show what a model file holds."""
    from manyclass._estimators.model import parts_of
    from manyclass._store.model_file import load
    from manyclass._workflows.description import describe

    summaries.show(describe(parts_of(load(model))), summaries.inspection, as_json)
