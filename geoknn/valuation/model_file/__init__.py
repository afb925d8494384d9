"""Saving and opening models, in today's format and in every earlier one."""
