// A plug-in that was built for another interface.
extern "C" int gradcheck_plugin_version() { return 9999; }
extern "C" void gradcheck_plugin_register() {}
