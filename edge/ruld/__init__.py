"""Remaining useful life for engines, from MQTT sensor streams."""
