"""The rules of `muster serve`, which joins a dispatcher to a supervisor."""
