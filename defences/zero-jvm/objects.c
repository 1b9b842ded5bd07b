/* SPDX-License-Identifier: MIT-0 */
/* The size of a Java object, from its class's layout helper. */
#include "zero-jvm.h"

struct bits {
    int shift, mask;
};

static size_t class_at, layout_at;
static struct bits header_bits, element_bits;
static int varies_in_size;
/* These are pointers because the JVM sets the values only after it has loaded its agents. */
static const bool *compresses_classes;
static const int *alignment, *class_shift;
static char *const *class_base;

void prepare_objects(void)
{
    class_at = field_offset("oopDesc", "_metadata._klass");
    layout_at = field_offset("Klass", "_layout_helper");
    header_bits.shift = int_constant("Klass::_lh_header_size_shift");
    header_bits.mask = int_constant("Klass::_lh_header_size_mask");
    element_bits.shift = int_constant("Klass::_lh_log2_element_size_shift");
    element_bits.mask = int_constant("Klass::_lh_log2_element_size_mask");
    varies_in_size = int_constant("Klass::_lh_instance_slow_path_bit");
    compresses_classes = vm_flag("UseCompressedClassPointers");
    alignment = vm_flag("ObjectAlignmentInBytes");
    class_base = static_field("CompressedKlassPointers", "_narrow_klass._base");
    class_shift = static_field("CompressedKlassPointers", "_narrow_klass._shift");
}

/* In an array's header, the length follows the class pointer. */
struct array_identity identity_of(const char *object)
{
    const char *class = object + class_at;

    if (*compresses_classes)
        return (struct array_identity){ AT(uint32_t, class, 0), AT(uint32_t, class, sizeof(uint32_t)) };
    return (struct array_identity){ AT(uint64_t, class, 0), AT(uint32_t, class, sizeof(uint64_t)) };
}

struct object_shape shape_of(const char *object)
{
    struct array_identity identity = identity_of(object);
    const char *class = *compresses_classes ? *class_base + (identity.class << *class_shift) : (char *)identity.class;
    int layout = AT(int, class, layout_at);

    if (layout >= 0) {
        size_t size = layout & varies_in_size ? 0 : layout;

        return (struct object_shape){ size, size };
    }
    size_t header = layout >> header_bits.shift & header_bits.mask;
    size_t size = header + (identity.length << (layout >> element_bits.shift & element_bits.mask));
    return (struct object_shape){ header, (size + *alignment - 1) & -(size_t)*alignment };
}
