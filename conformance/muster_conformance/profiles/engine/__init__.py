"""The engine profile: sessions, mail, drivers, tools, receipts, the watchdog and restart."""
