"""The supervisor profile: the life of one worker process."""
