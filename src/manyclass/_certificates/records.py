"""This layer's records, by the names that model files know them by."""

from manyclass._certificates.certificate import Certificate

CERTIFICATE_RECORDS: dict[str, type] = {"certificate": Certificate}
