/* The macros with which the program that build.rs writes prints abi.h as Rust. */

#include <stdio.h>

/* A constant of type size_t becomes a usize, and any other a u32. */
#define CONSTANT(name)                                                                             \
    printf("pub const " #name ": %s = %llu;\n",                                                    \
           _Generic(LINGER_##name, size_t: "usize", default: "u32"),                               \
           (unsigned long long)LINGER_##name)

#define STRUCT(name, Name)                                                                         \
    printf("const _: () = assert!(size_of::<" #Name ">() == %zu, "                                 \
           "\"struct linger_" #name " has another size in abi.h\");\n",                            \
           sizeof(struct linger_##name))

#define FIELD(name, Name, field)                                                                   \
    printf("const _: () = assert!(std::mem::offset_of!(" #Name ", r#" #field ") == %zu && "        \
           "size_of_field(|it: &" #Name "| &it.r#" #field ") == %zu, "                             \
           "\"linger_" #name "." #field " has another offset or size in abi.h\");\n",              \
           offsetof(struct linger_##name, field), sizeof(((struct linger_##name *)0)->field))
