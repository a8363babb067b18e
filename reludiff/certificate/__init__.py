"""Certificates, and a checker that shares no bounding code with the engine."""
