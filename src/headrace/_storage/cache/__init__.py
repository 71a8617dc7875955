"""`hr.Cache`: remote bytes, and inflated ones, on a local disk."""
