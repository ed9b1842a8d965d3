"""Makes golden cases from a user's own table. They ask only what the spec fixes, so any correct port passes."""
