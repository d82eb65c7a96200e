// The implementation of {fmt}, compiled once. Other files include only its light header, and nothing needs libfmt.so
// at run time.
#include <fmt/format-inl.h>

// What the headers of {fmt} declare but leave to its library, in its versions 8 to 11.
namespace fmt {
template auto detail::dragonbox::to_decimal(float) noexcept -> detail::dragonbox::decimal_fp<float>;
template auto detail::dragonbox::to_decimal(double) noexcept -> detail::dragonbox::decimal_fp<double>;
template auto detail::thousands_sep_impl(detail::locale_ref) -> detail::thousands_sep_result<char>;
template auto detail::decimal_point_impl(detail::locale_ref) -> char;
#if FMT_VERSION < 110000
template void detail::buffer<char>::append(const char*, const char*);
template void detail::vformat_to(detail::buffer<char>&, string_view, format_args, detail::locale_ref);
#endif
#if FMT_VERSION < 90000
template auto detail::format_float(double, int, detail::float_specs, detail::buffer<char>&) -> int;
template auto detail::format_float(long double, int, detail::float_specs, detail::buffer<char>&) -> int;
template auto detail::snprintf_float(double, int, detail::float_specs, detail::buffer<char>&) -> int;
template auto detail::snprintf_float(long double, int, detail::float_specs, detail::buffer<char>&) -> int;
#endif
}  // namespace fmt
