"""The steps of a run, as they fill its folder."""
