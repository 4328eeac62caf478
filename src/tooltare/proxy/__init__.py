"""What stands between a client and its model.

The *relay* is a loopback HTTP proxy in front of the *model server*, which is also called its upstream. It hands a copy
of each request and reply, an *exchange*, to `record`. The *dry endpoint* takes the model server's place in a dry run.
"""
