// SPDX-License-Identifier: GPL-2.0-or-later
// Makes each function zero its stack frame as it returns. See docs/layers.md.
#include "zero_stack.h"

#include "cgraph.h"
#include "diagnostic-core.h"
#include "output.h"
#include "plugin-version.h"

int plugin_is_GPL_compatible;

namespace {

const char MARK[] = "zero_stack";
bool takes_only_marked;

tree accept_mark(tree *declaration, tree name, tree, int, bool *is_dropped)
{
    if (TREE_CODE(*declaration) == FUNCTION_DECL) {
        // If the function were inlined, its variables would last as long as its caller's frame.
        DECL_UNINLINABLE(*declaration) = true;
    } else {
        error("%qE applies only to a function", name);
        *is_dropped = true;
    }
    return NULL_TREE;
}

void register_mark(void *, void *)
{
    static const attribute_spec mark = {MARK, 0, 0, true, false, false, false, accept_mark, nullptr};
    register_attribute(&mark);
}

// With -flto, frames are laid out at link time, so a link without the plugin must fail.
void require_plugin_at_link()
{
    static const char check[] = ".ifndef .Lzero_stack; .error \"with -flto, link with the plugin zero_stack too\"; .endif";
    if (asm_out_file)
        fputs(".set .Lzero_stack, 1\n", asm_out_file);
    if (flag_generate_lto && !in_lto_p)
        symtab->finalize_toplevel_asm(build_string(strlen(check), check));
}

void start_unit(void *, void *)
{
    if (!TARGET_64BIT || TARGET_X32 || flag_split_stack)
        fatal_error(UNKNOWN_LOCATION, "%qs needs %<-m64%>, and no %<-fsplit-stack%>", MARK);
    // This flag makes GCC count the bytes of arguments that each function pushes.
    flag_stack_usage_info = true;
    require_plugin_at_link();
}

void add_pass(const char *plugin, opt_pass *pass, const char *before)
{
    register_pass_info place = {pass, before, 1, PASS_POS_INSERT_BEFORE};
    register_callback(plugin, PLUGIN_PASS_MANAGER_SETUP, nullptr, &place);
}

} // namespace

bool is_chosen(function *function)
{
    tree attributes = DECL_ATTRIBUTES(function->decl);
    return !lookup_attribute("naked", attributes) &&
           (!takes_only_marked || lookup_attribute(MARK, attributes));
}

int plugin_init(plugin_name_args *plugin, plugin_gcc_version *version)
{
    // Debian's updates of one release differ in their dates and options, but not in their headers.
    if (strcmp(version->basever, gcc_version.basever)) {
        error("%qs was built for GCC %s; build it again for GCC %s", MARK, gcc_version.basever,
              version->basever);
        return 1;
    }
    for (int i = 0; i < plugin->argc; i++) {
        if (strcmp(plugin->argv[i].key, "marked") || plugin->argv[i].value) {
            error("the only option of %qs is %<-fplugin-arg-%s-marked%>", MARK, plugin->base_name);
            return 1;
        }
        takes_only_marked = true;
    }
    register_callback(plugin->base_name, PLUGIN_ATTRIBUTES, register_mark, nullptr);
    register_callback(plugin->base_name, PLUGIN_START_UNIT, start_unit, nullptr);
    add_pass(plugin->base_name, make_alloca_pass(), "optimized");
    // By this point each frame has its final size, and no later pass moves instructions.
    add_pass(plugin->base_name, make_frames_pass(), "*free_cfg");
    return 0;
}
