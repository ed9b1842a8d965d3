from muster_tools.adapter.server import serve

serve()
