"""The adapter protocol, and the messages of each profile. Written by `muster init`: do not edit."""
