"""Methods on frozen features, which run on every backbone."""
