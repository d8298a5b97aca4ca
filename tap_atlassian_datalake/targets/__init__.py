"""The Singer targets that come with the tap. They import nothing from it."""
