"""The errors that selfrag raises. Each maps to one gRPC status, and back again in the client.

A message is one line that names the cause and, where there is one, the fix.
"""

from typing import ClassVar


class SelfRagError(Exception):
    """The root of the tree. Raised itself, it means a fault in selfrag."""

    code: ClassVar[str] = "INTERNAL"


class InvalidInputError(SelfRagError):
    """The request, a file or a setting is wrong, and sending it again will not help."""

    code = "INVALID_ARGUMENT"


class UnauthenticatedError(SelfRagError):
    """The call has no API key or token, or one that is unknown, revoked or expired."""

    code = "UNAUTHENTICATED"


class PermissionDeniedError(SelfRagError):
    """The caller lacks the role, or claims a tenant, end user or group that is not theirs."""

    code = "PERMISSION_DENIED"


class NotFoundError(SelfRagError):
    """The caller's tenant has no such collection, document or request."""

    code = "NOT_FOUND"


class AlreadyExistsError(SelfRagError):
    """The id is taken by something else."""

    code = "ALREADY_EXISTS"


class PreconditionError(SelfRagError):
    """The deployment must change first: a missing model, a locked folder, a stale index."""

    code = "FAILED_PRECONDITION"


class ConflictError(SelfRagError):
    """A concurrent change won. Trying again may succeed."""

    code = "ABORTED"


class OverloadedError(SelfRagError):
    """The call could not finish in time, a rate limit is reached, or a queue or a size limit is full."""

    code = "RESOURCE_EXHAUSTED"

    def __init__(self, message: str = "", retry_after: float | None = None) -> None:
        super().__init__(message)
        self.retry_after = retry_after
        """Seconds to wait before trying again, if waiting is known to help."""


class UnavailableError(SelfRagError):
    """A server or a store cannot be reached."""

    code = "UNAVAILABLE"


class DeadlineError(SelfRagError):
    """The call's deadline passed."""

    code = "DEADLINE_EXCEEDED"


class CancelledError(SelfRagError):
    """The caller gave up."""

    code = "CANCELLED"


class BrokenChainError(SelfRagError):
    """The audit log, or an export of it, was changed."""

    code = "DATA_LOSS"
