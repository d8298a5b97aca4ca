"""Send every gRPC channel of Google's libraries to bqemulator's Storage API."""

import os


def patch(grpc_helpers):
    import grpc

    address = f"127.0.0.1:{os.environ['BQEMULATOR_GRPC_PORT']}"
    options = [("grpc.enable_http_proxy", 0), ("grpc.max_receive_message_length", -1)]
    grpc_helpers.create_channel = lambda *_, **__: grpc.insecure_channel(address, options)
