"""Where a call goes when it names no tenant or collection."""

DEFAULT_TENANT = "default"
DEFAULT_COLLECTION = "default"
