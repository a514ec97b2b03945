"""The errors that a user can cause, and mend."""


class InputError(ValueError):
    """Data or a parameter cannot be used. The message says where, why, and what would help."""


class ModelFileError(InputError):
    """A model file is damaged, is no model file, or comes from a newer manyclass."""
