/* Macros that the public headers, and the programs that include them, rely on. */
#ifndef UCS_COMPILER_DEF_H
#define UCS_COMPILER_DEF_H

/* Give the declarations between the two C linkage. */
#ifdef __cplusplus
#define BEGIN_C_DECLS extern "C" {
#define END_C_DECLS }
#else
#define BEGIN_C_DECLS
#define END_C_DECLS
#endif

/* An unsigned long with only bit `n` set. */
#define UCS_BIT(n) (1UL << (n))

/* An unsigned long with the low `n` bits set, for n from 0 to 64. */
#define UCS_MASK(n) ((n) < 64 ? UCS_BIT((n) % 64) - 1 : ~0UL)

/* A statement that does not compile unless the constant `condition` holds. */
#define UCS_STATIC_ASSERT(condition) ((void)sizeof(char[(condition) ? 1 : -1]))

/* Lays a type out in the fewest bytes. */
#define UCS_S_PACKED __attribute__((packed))

/* Marks a variable or parameter that may go unused. */
#define UCS_V_UNUSED __attribute__((unused))

/* The address `bytes` after `base`, as a void pointer. */
#define UCS_PTR_BYTE_OFFSET(base, bytes) ((void*)((char*)(base) + (bytes)))

#endif
