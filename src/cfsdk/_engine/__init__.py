"""The machinery behind `Pipeline`: discovery, config, stages and storage."""
