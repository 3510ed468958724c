"""The languages of other schedulers, each a thin translation onto job mappings and the client."""
