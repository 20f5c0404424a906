"""Who holds a token, and what their role and the token each allow."""

from dataclasses import dataclass, field

READ, WRITE, DISCUSS = "repo.content.read", "repo.write", "discussion.write"


@dataclass(frozen=True)
class User:
    name: str | None
    orgs: dict
    """The user's role in each: no_access, read, contributor, write or admin."""
    read_only: bool = False
    scopes: dict | None = None
    """A fine-grained token's permissions by user, organisation or repo, and under `global`."""
    groups: dict = field(default_factory=dict)
    """The user's role in each resource group, by its name."""
    only_repo: str | None = None
    """Set for a trusted publisher, whose token is for one repo."""

    def role_in(self, namespace):
        return "admin" if namespace == self.name else self.orgs.get(namespace)

    def role_on(self, repo):
        role = self.role_in(repo.namespace)
        return self.groups.get(repo.group) if repo.group and role != "admin" else role

    def token_has(self, permission, *entities):
        if self.scopes is None:
            return permission == READ or not self.read_only
        granted = {each for entity in entities for each in self.scopes.get(entity, ())}
        return permission in granted or (permission == READ and WRITE in granted)

    def may_create_in(self, namespace):
        has_role = self.role_in(namespace) in ("contributor", "write", "admin")
        return has_role and not self.only_repo and self.token_has(WRITE, namespace)

    def may_see(self, repo):
        has_role = self.role_on(repo) not in (None, "no_access")
        return has_role and self.token_has(READ, *repo.entities)

    def may_write(self, repo):
        role = self.role_on(repo)
        is_creator = role == "contributor" and repo.creator == self.name
        return (role in ("write", "admin") or is_creator) and self.token_has(WRITE, *repo.entities)

    def may_discuss(self, repo):
        is_external = self.role_in(repo.namespace) is None
        return self.token_has(DISCUSS, *repo.entities, *(["global"] if is_external else []))
