"""This layer's records, by the names that model files know them by."""

from manyclass._certificates.certificate import Certificate, ClassBound
from manyclass._certificates.evidence import Evidence
from manyclass._certificates.multi_label import MultiLabelEvidence

CERTIFICATE_RECORDS: dict[str, type] = {
    "certificate": Certificate,
    "class_bound": ClassBound,
    "evidence": Evidence,
    "multi_label_evidence": MultiLabelEvidence,
}
