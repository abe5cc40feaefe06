"""Loading users' code, and the registries of their named parts."""
