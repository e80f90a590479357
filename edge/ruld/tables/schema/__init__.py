"""Settles what each column is. Names propose, the shape of the data checks, and doubt is put to the user."""
