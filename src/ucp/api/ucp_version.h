/* The version of the UCP interface that these headers describe. */
#ifndef UCP_VERSION_H_
#define UCP_VERSION_H_

#define UCP_API_MAJOR 1
#define UCP_API_MINOR 22

/* A version as one number that the preprocessor can compare: #if UCP_API_VERSION >= UCP_VERSION(1, 10) */
#define UCP_VERSION_MAJOR_SHIFT 24
#define UCP_VERSION_MINOR_SHIFT 16
#define UCP_VERSION(high, low) ((high) << UCP_VERSION_MAJOR_SHIFT | (low) << UCP_VERSION_MINOR_SHIFT)
#define UCP_API_VERSION UCP_VERSION(UCP_API_MAJOR, UCP_API_MINOR)

#endif
