"""The SDK. A client does to a server what the server does to a store.

    clients, generators   what users hold; sync and async differ only in how they wait
    session, calls        one client's state, made anew in each process; calls that are not draws
    direct                a lone caller's own request, with no thread
    supply, leasing       who gets which IDs, and when to fetch more
    failover, protocol    which server is asked, and what its reply means
    transport, reader     sockets and HTTP, with a span from `tracing`
    runtime, waiting      threads and the clock
    memory                `memory://`, which stands in for the servers in tests

From `supply` to `protocol` there is no I/O and no clock, so a simulation can run those modules.
"""
