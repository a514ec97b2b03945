"""What a model with a hierarchy does on the report's rows."""

from manyclass._certificates.back_off import usual_guarantees
from manyclass._certify.sources import InMemory
from manyclass._prediction.labels import LabelCodes
from manyclass._prediction.levels import LevelMetrics
from manyclass._prediction.targets import Targets
from manyclass._report.levels import BackedOff, Levels
from manyclass._runtime.back_off import held_out_masses
from manyclass._runtime.parts import Parts


def levels(parts: Parts, source: InMemory) -> Levels | None:
    head, labels = parts.head, source.rows.labels
    if not (tree := head.tree):
        return None
    metrics, backed_off = LevelMetrics(tree, head.classes), []
    if head.is_multi_label:
        given = Targets.joined(head.tag_blocks(source.features, where=source.where))
        metrics.add_several(labels, given)
    else:
        metrics.add(labels, source.codes, LabelCodes(head.classes).of(source.predictions()))
    if guarantees := usual_guarantees(parts.evidence):
        nodes = tree.nodes_of(labels, source.codes)
        masses = held_out_masses(head, source.features, nodes, source.where)
        for each in guarantees:
            wrong, deepest, highest = (masses > each.threshold).mean(axis=0).tolist()
            backed_off.append(BackedOff(each, wrong, deepest, 1 - highest))
    return Levels(metrics.levels(), backed_off)
