"""Sends a hook's alert to a chat or paging service, through Apprise."""

from tockd.wire.failure import ActionFailed

_KINDS = {"failed": "failure", "late": "warning", "missed": "warning", "succeeded": "success", "recovered": "success"}


def send(url: str, event: str, title: str, text: str) -> None:
    try:
        import apprise
    except ImportError:
        raise ActionFailed('"notify" needs Apprise: install tockd with its "notify" extra') from None
    service = apprise.Apprise()
    # The URL is never shown, as it usually holds a token.
    if not service.add(url):
        raise ActionFailed("Apprise does not understand the URL")
    kind = apprise.NotifyType(_KINDS.get(event, "info"))
    if not service.notify(title=title, body=text, notify_type=kind, body_format=apprise.NotifyFormat.TEXT):
        raise ActionFailed("the service did not accept the alert")
