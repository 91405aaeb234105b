"""A caller, and the scopes that they may claim."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Self

from selfrag.errors import PermissionDeniedError
from selfrag.record.describe import words_for
from selfrag.runtime.scope import DEFAULT_TENANT
from selfrag.v1.keys_pb2 import ROLE_ADMIN, ROLE_REVIEW, ApiKey, Role
from selfrag.v1.scope_pb2 import REACH_GROUPS, REACH_OWN, REACH_UNSPECIFIED, Reach, Scope


@dataclass(frozen=True)
class Principal:
    caller: str
    tenant: str
    roles: frozenset[Role.ValueType]
    end_user: str = ""
    groups: tuple[str, ...] = ()
    delegate: bool = False
    all_tenants: bool = False
    authenticated: bool = True

    @classmethod
    def of_key(cls, key: ApiKey, tenant: str) -> Self:
        # With no end user of its own, a key would share answers and conversations with every other such key.
        caller = f"key:{key.id}"
        end_user, groups = key.end_user or caller, tuple(key.groups)
        return cls(caller, tenant, frozenset(key.roles), end_user, groups, key.delegate, key.all_tenants)

    @classmethod
    def unlimited(cls, caller: str, *, authenticated: bool) -> Self:
        end_user = caller if authenticated else ""
        return cls(caller, DEFAULT_TENANT, frozenset([ROLE_ADMIN]), end_user, (), True, True, authenticated)

    def has(self, role: Role.ValueType) -> bool:
        return role in self.roles or ROLE_ADMIN in self.roles

    @property
    def reach(self) -> Reach.ValueType:
        """Whose recorded text it may read.

        An admin reads all, since they could make a key with any groups.
        """
        if self.has(ROLE_ADMIN):
            return REACH_UNSPECIFIED
        return REACH_GROUPS if self.has(ROLE_REVIEW) else REACH_OWN

    def require(self, roles: Collection[Role.ValueType], what: str) -> None:
        """Any one of the roles will do."""
        if roles and not any(map(self.has, roles)):
            names = " or ".join(words_for(Role, role) for role in roles)
            raise PermissionDeniedError(f"{what} needs the {names} role, which this key or token lacks")

    def claim(self, scope: Scope) -> None:
        """Refuse a scope that names what the caller may not use, and fill in its empty fields."""
        if scope.tenant not in ("", self.tenant) and not self.all_tenants:
            raise PermissionDeniedError(f"this key or token is for the tenant {self.tenant!r} alone")
        if not self.delegate:
            if scope.end_user not in ("", self.end_user):
                raise PermissionDeniedError("only a key made with --delegate may speak for another end user")
            if not set(scope.groups) <= set(self.groups):
                raise PermissionDeniedError(
                    "only a key made with --delegate may name a group that is not its own"
                )
        if scope.purpose:
            self.require([ROLE_REVIEW], "a purpose keeps a request out of the review queue, so it")
        scope.caller = self.caller
        scope.tenant = scope.tenant or self.tenant
        scope.end_user = scope.end_user or self.end_user
        if not scope.groups:
            scope.groups.extend(self.groups)
