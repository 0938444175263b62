"""The test suite. It is installed with cfsdk, so that any install can be checked: `pytest --pyargs cfsdk_tests`."""
