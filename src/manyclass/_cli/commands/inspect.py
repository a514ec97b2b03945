from manyclass._cli import hierarchies, summaries
from manyclass._cli.flags.certifying import Abstain, PerClass
from manyclass._cli.flags.common import AsJson, ModelPath
from manyclass._core.errors import InputError

_DELTA = 0.05


def command(
    model: ModelPath, per_class: PerClass = False, abstain: Abstain = None, as_json: AsJson = False
) -> None:
    """Show what a model file holds, or what else its held-out rows certify."""
    from manyclass._certificates.abstention import TradeOff, trade_offs
    from manyclass._cli.abstention import trade_off_lines
    from manyclass._runtime.model import Model
    from manyclass._workflows.description import describe
    from manyclass._workflows.model_files import load_parts

    parts = load_parts(model)
    if not per_class and abstain is None:
        facts = describe(parts)
        table = trade_off_lines([TradeOff(**row) for row in facts["abstention"]], _DELTA)
        table += hierarchies.held_out_lines(facts["hierarchy"]) if facts["hierarchy"] else []
        return summaries.show(facts, lambda facts: summaries.inspection(facts) + table, as_json)
    if parts.head.is_multi_label:
        raise InputError(
            "--per-class and --abstain are for models that give one label a row, and this one "
            "gives several. For fewer wrong labels, use predict --precision 0.9."
        )
    facts = Model(parts).restate(_DELTA, per_class=per_class, abstain=abstain).to_dict()
    rows = [] if per_class else trade_offs(parts.evidence, _DELTA, abstain)
    table = trade_off_lines(rows, _DELTA, abstain)
    return summaries.show(facts, lambda facts: summaries.certification(facts, table), as_json)
