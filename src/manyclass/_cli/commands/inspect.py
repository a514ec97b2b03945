from manyclass._cli import summaries
from manyclass._cli.flags.certifying import Abstain, PerClass
from manyclass._cli.flags.common import AsJson, ModelPath


def command(
    model: ModelPath, per_class: PerClass = False, abstain: Abstain = None, as_json: AsJson = False
) -> None:
    """Show what a model file holds, or what else its held-out rows certify."""
    from manyclass._runtime.model import Model
    from manyclass._workflows.description import describe
    from manyclass._workflows.model_files import load_parts

    parts = load_parts(model)
    if per_class or abstain is not None:
        certificate = Model(parts).restate(per_class=per_class, abstain=abstain)
        summaries.show(certificate.to_dict(), summaries.certification, as_json)
    else:
        summaries.show(describe(parts), summaries.inspection, as_json)
