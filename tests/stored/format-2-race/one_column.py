class OneColumn:
    """Scores each row by one column. It has no library's version, so any installation can go on with it."""

    def __init__(self, column=0):
        self.column = column

    def fit(self, X, y):
        return self

    def decision_function(self, X):
        return X[:, self.column]
