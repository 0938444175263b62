"""The plugins that come with cfsdk. They use only its public API, as anyone else's would."""
