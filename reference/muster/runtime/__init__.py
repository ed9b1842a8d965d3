"""Files, processes, sockets and HTTP around the core. The runtime carries out decisions and makes none."""
