"""Serialization, file access, provenance and progress bars, which import only `cotlen.errors`."""
