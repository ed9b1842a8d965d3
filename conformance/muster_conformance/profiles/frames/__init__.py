"""The frames profile: length-prefixed JSON, with an envelope for identity and order."""
