"""The Delta Sharing client. No other package makes HTTP requests or imports delta-sharing."""
