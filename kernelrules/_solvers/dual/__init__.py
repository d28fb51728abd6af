"""The dual problem that every support vector machine reduces to."""
