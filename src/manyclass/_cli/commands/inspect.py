from manyclass._cli import hierarchies, summaries
from manyclass._cli.flags.certifying import Abstain, PerClass
from manyclass._cli.flags.common import AsJson, ModelPath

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
    if per_class or abstain is not None:
        facts = Model(parts).restate(_DELTA, per_class=per_class, abstain=abstain).to_dict()
        summarise, rows = summaries.certification, trade_offs(parts.evidence, _DELTA, abstain)
    else:
        facts, summarise = describe(parts), summaries.inspection
        rows = [TradeOff(**row) for row in facts["abstention"]]
    table = [] if per_class else trade_off_lines(rows, _DELTA)
    table += hierarchies.held_out_lines(facts["hierarchy"]) if facts.get("hierarchy") else []
    summaries.show(facts, lambda facts: summarise(facts) + table, as_json)
