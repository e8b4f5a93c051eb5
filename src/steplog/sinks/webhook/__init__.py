"""The webhook sink."""

from steplog.sinks.webhook.sink import WebhookSink

__all__ = ["WebhookSink"]
