"""The log in SQL. Each function runs inside a transaction that its caller opened."""
